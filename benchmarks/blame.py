"""Scores tasks and suspects on public runs, and times them on 100,000 sessions.

    python -m benchmarks.blame [unseen] [flags] [fit] [turns] [tasks] [patterns] [scale]

Each domain is an agent, and goes through `turnscope import` and `ts.open()`. `unseen` has runs that
the comparison was not made from, and `flags` scores each domain with weights fitted on the others.
"""

import argparse
import gzip
import json
import random
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import closing, contextmanager
from functools import cached_property, partial
from pathlib import Path

from sklearn.metrics import adjusted_rand_score

import turnscope as ts
from benchmarks.blame_fit import Weighings, fitted
from benchmarks.findings import DATA, rows
from benchmarks.modes import ASSIGN, load
from turnscope.clustering.checks import CHECKS
from turnscope.clustering.deviations import BAR
from turnscope.clustering.quiet import followers_of
from turnscope.records import Feedback
from turnscope.store import Store
from turnscope.store.modes import mode_rows
from turnscope.turns.writes import writes_by_name

WRONG_WRITES = ("unexpected_action", "wrong_arguments", "refused_action")
SPLITS = 5
SHUFFLES = 20


class Domain:
    """One agent's runs, imported once with no feedback."""

    def __init__(self, name, runs, labels, folder):
        self.name, self.runs, self._folder = name, runs, folder
        self.labels = {run["id"]: labels.get(run["id"]) for run in runs}
        self.success = {run["id"]: run["success"] for run in runs}
        self.path = folder / f"{name}.db"
        load(self.path, (run | {"success": None} for run in runs))

    @contextmanager
    def store(self, feedback, only=None):
        """A copy that nothing has read yet, with this feedback, and only these runs."""
        with tempfile.TemporaryDirectory(dir=self._folder) as folder:
            path = Path(folder) / "copy.db"
            if only is None:
                shutil.copy(self.path, path)
            else:
                load(path, (run | {"success": None} for run in self.runs if run["id"] in only))
            with Store(path) as store:
                for name, ok in feedback.items():
                    store.add_feedback(name, Feedback(ok))
            with ts.open(path) as reports:
                yield reports

    @cached_property
    def weighings(self):
        return Weighings(self)

    def feedback_on(self, names):
        return {name: self.success[name] for name in names}

    def parts(self, count, by_task, seed=0):
        """The runs' ids, dealt into parts at random."""
        group = {name: it["task"] if by_task else name for name, it in self.labels.items()}
        groups = sorted(set(group.values()))
        random.Random(seed).shuffle(groups)
        part_of = {it: place % count for place, it in enumerate(groups)}
        return [{name for name in group if part_of[group[name]] == n} for n in range(count)]

    def flagged(self, reports, among):
        """Count the failed and the successful runs: in all, marked failed, and flagged at all."""
        counts = Counter()
        for session in reports.sessions(limit=0):
            if (name := session["external_id"]) in among:
                truth, has_failed = self.success[name], session["outcome"] == "failed"
                counts[truth, "all"] += 1
                counts[truth, "failed"] += has_failed
                counts[truth, "flagged"] += has_failed or session["suspect"]
        return counts


def no_labels(domain):
    with domain.store({}) as reports:
        return domain.flagged(reports, domain.success)


def one_run_of_each_task(domain):
    counts = Counter()
    for seed in range(SPLITS):
        names = random.Random(seed).sample(sorted(domain.labels), len(domain.labels))
        only = {*{domain.labels[name]["task"]: name for name in names}.values()}
        with domain.store({}, only) as reports:
            counts += domain.flagged(reports, only)
    return counts


def unlabelled_quarters(domain, by_task):
    counts = Counter()
    for quarter in domain.parts(4, by_task):
        with domain.store(domain.feedback_on(domain.success.keys() - quarter)) as reports:
            counts += domain.flagged(reports, quarter)
    return counts


def by_domain(domains, measure):
    """Each domain's counts, then those of all."""
    found = {domain.name: measure(domain) for domain in domains}
    return found | {"all": sum(found.values(), Counter())}


def share(part, whole, digits=0):
    return f"{part / whole:.{digits}%} ({part}/{whole})" if whole else "none"


def print_flags(title, counts_by_domain):
    print(f"{title}: failed runs flagged; successful runs flagged; and marked failed")
    for name, it in counts_by_domain.items():
        print(
            f"  {name:10} {share(it[False, 'flagged'], it[False, 'all']):16}"
            f" {share(it[True, 'flagged'], it[True, 'all'], 1):16}"
            f" {share(it[True, 'failed'], it[True, 'all'], 1)}",
            flush=True,
        )


def unseen(_domains):
    solved = json.loads((DATA / "logs" / "expected.json").read_text())
    coding = [
        {
            "id": path.name,
            "messages": json.loads(gzip.decompress(path.read_bytes()))["messages"],
            "success": solved[f"mini-swe-agent/{path.name}"]["success"],
        }
        for path in sorted(DATA.glob("logs/mini-swe-agent/*"))
    ]
    sets = {"livemcp": list(rows("livemcp.sessions")), "coding": coding}
    with tempfile.TemporaryDirectory() as folder:
        domains = [Domain(name, runs, {}, Path(folder)) for name, runs in sets.items()]
        print_flags("Unseen agents, with no labels", by_domain(domains, no_labels))


def flags(domains):
    fits = {it: fitted([rest.weighings for rest in domains if rest is not it]) for it in domains}

    def left_out(measure, domain):
        with fits[domain].in_use():
            return measure(domain)

    print("Each domain has the weights that were fitted on the other three")
    for title, measure in {
        "No labels in the store": no_labels,
        "An unlabelled quarter of the runs": partial(unlabelled_quarters, by_task=False),
        "An unlabelled quarter of the tasks": partial(unlabelled_quarters, by_task=True),
        "No labels, and one run of each task": one_run_of_each_task,
    }.items():
        print_flags(title, by_domain(domains, partial(left_out, measure)))


def fit(domains):
    print("Fitted on all the domains; in use")
    found = fitted([it.weighings for it in domains])
    print(f"  {found.bar}; {BAR}  the bar")
    for check, chance in zip(CHECKS, found.chances, strict=True):
        print(f"  {chance}; {check.usual_chance}  {check.side} {check.trait}, among {check.peers}")
    print_flags("With those in use, and no labels", by_domain(domains, no_labels))


def turns(domains):
    print("The labelled turn is the first suspect; among three; the first write")
    airline = next(it for it in domains if it.name == "airline")
    labels = airline.labels.items()
    model_labelled = json.loads(Path(__file__).with_name("blame_turns.json").read_text())
    targets = {
        "the wrong write": {n: it["turn"] for n, it in labels if it["category"] in WRONG_WRITES},
        **{f"model-labelled, {part}": labelled for part, labelled in model_labelled.items()},
    }
    failed = [name for name, ok in airline.success.items() if not ok]
    for title, names in {"every run": airline.success, "failed runs": failed}.items():
        with airline.store(airline.feedback_on(names)) as reports:
            for target, turn_of in targets.items():
                counts = Counter()
                for name, turn in turn_of.items():
                    shown = reports.show(name)
                    suspects = [it["turn"] for it in shown["suspects"]]
                    counts.update(first=suspects[:1] == [turn], three=turn in suspects)
                    counts.update(baseline=first_write(shown["timeline"]) == turn)
                figures = (share(counts[it], len(turn_of)) for it in ("first", "three", "baseline"))
                print(f"  feedback on {title:12} {target:26}", *figures)


def first_write(timeline):
    for turn in timeline:
        if any(writes_by_name(it["name"]) and not it["error"] for it in turn["tool_calls"]):
            return turn["index"]
    return None


def tasks(domains):
    print("Tasks found; the source's tasks; runs in a task; adjusted Rand index")
    for domain in domains:
        with domain.store({}) as reports:
            found = {it["external_id"]: it["task"] for it in reports.sessions(limit=0)}
        true = [domain.labels[name]["task"] for name in found]
        placed = [task for task in found.values() if task]
        index = adjusted_rand_score(true, [str(task or name) for name, task in found.items()])
        in_task = share(len(placed), len(found))
        print(f"  {domain.name:10} {len(set(placed))}; {len(set(true))}; {in_task}; {index:.2f}")


def patterns_in(reports):
    return [mode["pattern"] for mode in reports.failures() if mode["pattern"]]


def on_unseen_tasks(domain):
    """Find patterns in half of the tasks, and match them to the other half, with no feedback."""
    counts = Counter()
    for seed in range(SPLITS):
        fitted, unseen = domain.parts(2, by_task=True, seed=seed)
        with domain.store(domain.feedback_on(fitted), fitted) as reports:
            rules = [tuple(map(tuple, it["rule"])) for it in patterns_in(reports)]
        with domain.store({}, unseen) as reports:
            reports.tasks()  # which compares them
            with Store(reports.path) as store, store.database.reading() as db:
                notes = mode_rows.sampled_notes(db, domain.name, False, 1)
                names = dict(db.execute("SELECT key, external_id FROM session"))
        matching = set().union(*followers_of(notes, rules).values())
        counts.update((domain.success[names[it.key]], "all") for it in notes)
        counts.update((domain.success[names[key]], "matching") for key in matching)
    return counts


def patterns(domains):
    print("Patterns on unseen tasks: failures covered; matching runs that fail; base rate")
    for name, it in by_domain(domains, on_unseen_tasks).items():
        hits, failed = it[False, "matching"], it[False, "all"]
        print(
            f"  {name:10} {share(hits, failed):16} {share(hits, hits + it[True, 'matching']):16}"
            f" {share(failed, failed + it[True, 'all'])}"
        )
    print("With every label: quiet failures in a pattern; shuffles of the labels that give one")
    for domain in domains:
        with domain.store(domain.success) as reports:
            quiet = Counter()
            for mode in reports.failures():
                quiet[mode["kind"]] += mode["sessions"]
        with domain.store({}) as reports:
            names = [it["external_id"] for it in reports.sessions(limit=0, outcome="ok")]
        found = 0
        for seed in range(SHUFFLES):
            labels = random.Random(seed).sample([domain.success[it] for it in names], len(names))
            with domain.store(dict(zip(names, labels, strict=True))) as reports:
                found += bool(patterns_in(reports))
        explained = share(quiet["pattern"], quiet["pattern"] + quiet["unexplained"])
        print(f"  {domain.name:10} {explained:16} {found} of {SHUFFLES}", flush=True)


def support_desk(first, count):
    """54 tasks, each a look-up and a write. One run in 25 goes wrong, and one in 50 is rated."""
    verbs = ("cancel", "update", "renew", "pause", "upgrade", "delete")
    things = ("order", "plan", "card", "ticket", "invoice", "address", "booking", "seat", "line")
    fillers = ("Please", "Hi, can you", "I would like to", "Hello! I need you to", "Quickly")
    reasons = ("", " today", " as I have moved", " because it costs too much", ", thanks")
    for number in range(first, first + count):
        dice = random.Random(number)
        verb, thing, subject = dice.choice(verbs), dice.choice(things), f"A{number}"
        steps = [
            (f"get_{thing}", {"id": subject}, f'{{"id": "{subject}", "fee": {number % 97}}}'),
            (f"{verb}_{thing}", {"id": subject, "fee": number % 97}, "done"),
        ]
        if went_wrong := dice.random() < 0.04:
            del steps[dice.randrange(2)]
        request = f"{dice.choice(fillers)} {verb} my {thing} {subject}{dice.choice(reasons)}"
        messages = [{"role": "user", "content": request}]
        for tool, arguments, text in steps:
            call = {"type": "tool_use", "id": tool, "name": tool, "input": arguments}
            messages.append({"role": "assistant", "content": [call]})
            messages.append({"role": "tool", "tool_call_id": tool, "content": text})
        messages.append({"role": "assistant", "content": "Is there anything else?"})
        success = not went_wrong if dice.random() < 0.02 else None
        yield {"id": str(number), "agent": "desk", "messages": messages, "success": success}


def lengthen(path, airline):
    """Give every session the notes of an airline run, which are all that the comparison reads."""
    with closing(sqlite3.connect(airline.path)) as db:
        notes = db.execute("SELECT request, features FROM session_note").fetchall()
    with closing(sqlite3.connect(path)) as db, db:
        for (key,) in db.execute("SELECT key FROM session").fetchall():
            request, features = notes[key % len(notes)]
            # No two requests or notes are the same text, or a cache would do the work.
            row = f"{request} Case {key}.", features + " " * (key // len(notes) % 50), key
            db.execute("UPDATE session_note SET request=?, features=? WHERE session_key=?", row)


def time_comparison(title, path):
    output = subprocess.check_output([sys.executable, "-c", ASSIGN, str(path), "assign_modes"])
    first, again, peak_kb = map(float, output.split())
    with ts.open(path) as reports:
        found = f"{len(reports.tasks())} tasks, {reports.count(suspect=True):,} suspects"
    print(
        f"  {title:22} {first:4.1f} s, {peak_kb / 1024:4.0f} MB; {found};"
        f" with nothing new {again * 1000:.0f} ms",
        flush=True,
    )


def scale(domains):
    print("Tasks and suspects: CPU time from start-up, and peak memory (Linux)")
    with tempfile.TemporaryDirectory() as folder:
        path, long, stored = Path(folder) / "scale.db", Path(folder) / "long.db", 0
        load(Path(folder) / "quarter.db", support_desk(0, 25_000))
        time_comparison("25,000 in a new store", Path(folder) / "quarter.db")
        for count in (100_000, 100, 1):
            load(path, support_desk(stored, count))
            if not stored:
                shutil.copy(path, long)
            stored += count
            time_comparison(f"{count:,} new sessions", path)
        lengthen(long, next(it for it in domains if it.name == "airline"))
        time_comparison("100,000 airline-sized", long)


def read_domains(folder):
    sets = ("tau", "agentdojo")
    labels = {it["id"]: it for name in sets for it in rows(f"{name}.labels", "blame")}
    runs = {}
    for name in sets:
        for run in rows(f"{name}.sessions", "blame"):
            runs.setdefault(run["agent"], []).append(run)
    return [Domain(name, runs[name], labels, folder) for name in sorted(runs)]


if __name__ == "__main__":
    parts = {part.__name__: part for part in (unseen, flags, fit, turns, tasks, patterns, scale)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; default: all")
    options = parser.parse_args()
    if unknown := [part for part in options.parts if part not in parts]:
        parser.error(f"there is no part named {unknown[0]}")
    with tempfile.TemporaryDirectory() as scratch:
        domains = read_domains(Path(scratch))
        for part in options.parts or parts:
            parts[part](domains)
