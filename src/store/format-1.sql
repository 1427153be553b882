-- The JSON columns hold the types of records.rs.

CREATE TABLE runs (
    number     INTEGER PRIMARY KEY,
    id         TEXT NOT NULL UNIQUE,
    header     TEXT NOT NULL, -- JSON: experiment, seed, machine, builds and settings
    complete   INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE TABLE cases (
    run        INTEGER NOT NULL REFERENCES runs,
    position   INTEGER NOT NULL, -- in the experiment's list of cases
    plan       TEXT,             -- JSON, or NULL if the pilot did not finish
    ending     TEXT,             -- JSON, or NULL if the case was cut off
    seconds    REAL NOT NULL DEFAULT 0,
    PRIMARY KEY (run, position)
) STRICT;

CREATE TABLE rounds (
    run        INTEGER NOT NULL,
    position   INTEGER NOT NULL,
    round      INTEGER NOT NULL,
    conditions TEXT NOT NULL, -- JSON: seed, start order, and the machine's other load
    PRIMARY KEY (run, position, round),
    FOREIGN KEY (run, position) REFERENCES cases
) STRICT;

CREATE TABLE measurements (
    run        INTEGER NOT NULL,
    position   INTEGER NOT NULL,
    round      INTEGER NOT NULL,
    side       INTEGER NOT NULL, -- in the experiment's list of sides
    totals     TEXT NOT NULL,    -- JSON
    latencies  BLOB NOT NULL,    -- HdrHistogram, V2 compressed, in nanoseconds
    slices     TEXT NOT NULL,    -- JSON: [start in microseconds, nanoseconds, operations] each
    PRIMARY KEY (run, position, round, side),
    FOREIGN KEY (run, position, round) REFERENCES rounds
) STRICT;
