-- An amount for a finding's message, in the form that `format_amount` gives. vcore is stored in thousandths.
-- A limit may be exceeded by one byte, so the exact bytes follow wherever the short form rounds.
CREATE OR REPLACE TEMP MACRO binary_power(stored) AS (length(bin(abs(stored))) - 1) // 10;
CREATE OR REPLACE TEMP MACRO in_binary_units(stored, power) AS
    concat(rtrim(rtrim(format('{:,.2f}', stored / 1024 ** power), '0'), '.'), 'KMGTPEZY'[power], 'i',
        if(stored::HUGEINT * 100 % (1::HUGEINT << (10 * power)) = 0, '', format(' ({:,} bytes)', stored)));
CREATE OR REPLACE TEMP MACRO amount_of(resource, stored) AS
    CASE WHEN resource = 'vcore' THEN concat(if(stored < 0, '-', ''),
            rtrim(rtrim(format('{:,}.{:03d}', abs(stored) // 1000, (abs(stored) % 1000)::INTEGER), '0'), '.'))
        WHEN resource IN ('memory', 'ephemeral-storage') AND abs(stored) >= 10240
            THEN in_binary_units(stored, binary_power(stored))
        ELSE format('{:,}', stored) END
