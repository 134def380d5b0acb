-- A span's ids, times, counts and hashes into message, as MessagePack: see `write/span_frames.py`.
-- It holds no recorded text. Rows of format 1 have none, and keep all that in `body` and `refs`.
ALTER TABLE span ADD COLUMN frame BLOB;
