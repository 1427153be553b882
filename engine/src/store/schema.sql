-- A new store. The JSON columns hold the types of this folder.

CREATE TABLE runs (
    number       INTEGER PRIMARY KEY,
    id           TEXT NOT NULL UNIQUE,
    header       TEXT NOT NULL, -- JSON: experiment, seed, machine, builds and settings
    complete     INTEGER NOT NULL DEFAULT 0,
    -- For a merged share, the run that it is part of. That one has no cases of its own, and is joined as it is read.
    whole        INTEGER REFERENCES runs
) STRICT;

CREATE INDEX runs_by_whole ON runs (whole);

CREATE TABLE cases (
    run          INTEGER NOT NULL REFERENCES runs,
    position     INTEGER NOT NULL,           -- in the experiment's list of cases
    plan         TEXT,                       -- JSON, or NULL if the pilot did not finish
    ending       TEXT,                       -- JSON, or NULL if the case was cut off
    seconds      REAL NOT NULL DEFAULT 0,
    timeouts     TEXT NOT NULL DEFAULT '[]', -- JSON: the sides that dropped out
    sizes        TEXT NOT NULL DEFAULT '[]', -- JSON: each side's data after loading
    examinations TEXT NOT NULL DEFAULT '[]', -- JSON: each side's plans, results and profile
    setbacks     TEXT NOT NULL DEFAULT '[]', -- JSON: the troubles after which it was resumed
    PRIMARY KEY (run, position)
) STRICT;

CREATE TABLE rounds (
    run          INTEGER NOT NULL,
    position     INTEGER NOT NULL,
    round        INTEGER NOT NULL,
    conditions   TEXT NOT NULL, -- JSON: seed, start order, and the machine's other load
    PRIMARY KEY (run, position, round),
    FOREIGN KEY (run, position) REFERENCES cases
) STRICT;

CREATE TABLE measurements (
    run          INTEGER NOT NULL,
    position     INTEGER NOT NULL,
    round        INTEGER NOT NULL,
    side         INTEGER NOT NULL, -- in the experiment's list of sides
    totals       TEXT NOT NULL,    -- JSON
    latencies    BLOB NOT NULL,    -- HdrHistogram, V2 compressed, in nanoseconds
    slices       TEXT NOT NULL,    -- JSON: [start in microseconds, nanoseconds, operations] each
    PRIMARY KEY (run, position, round, side),
    FOREIGN KEY (run, position, round) REFERENCES rounds
) STRICT;

CREATE TABLE surveys (
    run          INTEGER NOT NULL REFERENCES runs,
    survey       TEXT NOT NULL -- JSON: those of a live database's catalogs that changed since the run's last row
) STRICT;

CREATE INDEX surveys_by_run ON surveys (run);
