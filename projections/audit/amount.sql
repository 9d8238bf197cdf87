-- An amount as queues.yaml would give it, for a finding's message. vcore is stored in thousandths.
CREATE OR REPLACE TEMP MACRO amount_of(resource, stored) AS
    CASE WHEN resource <> 'vcore' THEN stored::VARCHAR
        WHEN stored % 1000 = 0 THEN (stored // 1000)::VARCHAR
        ELSE stored || 'm' END
