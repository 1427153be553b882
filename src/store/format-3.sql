ALTER TABLE cases ADD COLUMN sizes TEXT NOT NULL DEFAULT '[]'; -- JSON: each side's data after loading

-- Each workload has its own points, where all used to share one list.
UPDATE runs SET header = json_set(
    json_remove(header, '$.experiment.loads'),
    '$.experiment.workloads',
    json((SELECT json_group_array(json_set(value, '$.points', header -> '$.experiment.loads') ORDER BY key)
          FROM json_each(header, '$.experiment.workloads')))
);
