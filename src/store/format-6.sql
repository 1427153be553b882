ALTER TABLE cases ADD COLUMN setbacks TEXT NOT NULL DEFAULT '[]'; -- JSON: the troubles after which it was resumed

-- For a merged share, the run that it is part of. That one has no cases of its own, and is joined as it is read.
ALTER TABLE runs ADD COLUMN whole INTEGER REFERENCES runs;
CREATE INDEX runs_by_whole ON runs (whole);
