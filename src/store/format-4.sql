ALTER TABLE cases ADD COLUMN examinations TEXT NOT NULL DEFAULT '[]'; -- JSON: each side's plans, results and profile
