ALTER TABLE cases ADD COLUMN timeouts TEXT NOT NULL DEFAULT '[]'; -- JSON: the sides that ran out of time
