CREATE TABLE surveys (
    run        INTEGER NOT NULL REFERENCES runs,
    survey     TEXT NOT NULL -- JSON: those of a live database's catalogs that changed since the run's last row
) STRICT;

CREATE INDEX surveys_by_run ON surveys (run);
