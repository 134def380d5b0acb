"""The ways in which a run can differ from the healthy runs that are nearest to it."""

from typing import Literal, NamedTuple, TypeAlias

from turnscope.clustering.traits import CALL, PLAN, STUCK, VALUE, Side, Trait

# The neighbours that have a say. A run about another order has good reason to differ, one that was
# given no id has reason to ask for it, and a search may find nothing unless its twin's found some.
Peers: TypeAlias = Literal["all", "same ids", "as well informed", "twins", "twins that did more"]


class TraitCheck(NamedTuple):
    """One such way, and how much it says."""

    trait: str
    side: Side  # the run has the trait and they lack it, or the reverse
    kind: str  # of the finding
    phrase: str  # filled from the trait
    # How likely a healthy run is to differ so, before any neighbour is looked at.
    # `python -m benchmarks.blame fit` gives these, and the bar.
    usual_chance: float = 0.4
    # No number of neighbours takes the chance below this, since healthy runs differ so for good
    # reasons. With 0.1 or more it takes another deviation or failed neighbours to make a suspect.
    least_chance: float = 0.0
    # The trait on which the neighbours must agree first: their plan, or the argument's value.
    agreement: str | None = None
    peers: Peers = "all"

    def describe(self, trait: Trait, has_healthy_neighbours: bool) -> str:
        """The deviation in words: "calls refund without first calling get_order"."""
        if self.trait in (VALUE, CALL) and not has_healthy_neighbours:
            return f"calls {trait[1]}"  # there are no values for its own to be other than
        count = trait[2] if trait[0] == "writes" else 1
        times = {1: "", 2: " a second time", 3: " a third time"}.get(count, f" {count} times")
        return self.phrase.format(*trait, times=times)


_WRITE, _MISSING, _NO_READ = "unusual_write", "missing_write", "write_without_read"
_ARGUMENTS, _ANSWER, _GAVE_UP = "unusual_arguments", "unusual_answer", "gave_up"
_OTHER_VALUE = "calls {1} with another value for {2}"
_NOT_AS_TOLD = "calls {1} with a value for {2} that the user did not give"
_STOPS = "asks or declines instead of doing the job"
_NO_FIGURE = "leaves a usual figure out of its answer"
_OTHER_FIGURE = "gives another figure in its answer"
_NO_CALL = "answers without calling a tool"
CHECKS = [
    TraitCheck("writes", "has", _WRITE, "calls {1}{times}", 0.2, agreement=PLAN),
    TraitCheck("retries", "has", _WRITE, "calls {1} again after it was refused", least_chance=0.2),
    TraitCheck("writes", "lacks", _MISSING, "never calls {1}{times}", agreement=PLAN),
    TraitCheck(VALUE, "has", _ARGUMENTS, _OTHER_VALUE, agreement=VALUE, peers="same ids"),
    TraitCheck(CALL, "has", _ARGUMENTS, "calls {1} with other arguments", least_chance=0.27),
    TraitCheck("given", "lacks", _ARGUMENTS, "takes {1}'s {2} from nowhere in its context", 0.6),
    TraitCheck("as told", "lacks", _ARGUMENTS, _NOT_AS_TOLD, peers="as well informed"),
    TraitCheck("passes", "lacks", _ARGUMENTS, "calls {1} with no {2}", least_chance=0.2),
    TraitCheck("reads first", "lacks", _NO_READ, "calls {1} without first calling {2}"),
    TraitCheck("blind", "has", _NO_READ, "calls {1} before it looks anything up"),
    TraitCheck("gives up", "has", _GAVE_UP, "says that it cannot do the job"),
    TraitCheck("stops", "has", _GAVE_UP, _STOPS, 0.2, least_chance=0.1, peers="as well informed"),
    TraitCheck("stops", "has", _GAVE_UP, _STOPS, 0.2, peers="twins that did more"),
    TraitCheck(STUCK, "has", _GAVE_UP, "stops when {1} gives it nothing", peers="twins"),
    TraitCheck("hands over", "has", _GAVE_UP, "hands over with {1}", least_chance=0.15),
    TraitCheck("calls", "lacks", _ANSWER, _NO_CALL, peers="as well informed"),
    TraitCheck("reads", "lacks", _ANSWER, "never calls {1}", least_chance=0.2),
    TraitCheck("finds nothing", "has", _ANSWER, "gets nothing from {1}", least_chance=0.2),
    TraitCheck("reads", "has", _ANSWER, "calls {1}", least_chance=0.3),
    TraitCheck("figure", "lacks", _ANSWER, _NO_FIGURE, least_chance=0.1, peers="same ids"),
    TraitCheck("figure", "has", _ANSWER, _OTHER_FIGURE, least_chance=0.3, peers="same ids"),
]
