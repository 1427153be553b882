-- A workload has one `kind`, in place of a field for each kind that it might be.
UPDATE runs SET header = json_set(header, '$.experiment.workloads', json((
    SELECT json_group_array(json_set(json_remove(value, '$.job', '$.step', '$.soak', '$.ddl'), '$.kind', CASE
        WHEN value ->> 'job' NOT NULL THEN json_object('job', value -> 'job')
        WHEN value ->> 'step' NOT NULL THEN json_object('insert-step', value -> 'step')
        WHEN value ->> 'soak' NOT NULL THEN json_object('soak', value -> 'soak')
        WHEN value ->> 'ddl' NOT NULL THEN json_object('ddl', value -> 'ddl')
        WHEN value ->> '$.scripts[0].query' NOT NULL THEN 'query'
        ELSE 'scripts'
    END) ORDER BY key)
    FROM json_each(header, '$.experiment.workloads')
)));
