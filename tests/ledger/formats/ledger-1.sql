BEGIN TRANSACTION;
CREATE TABLE ledger_accounts (
    key TEXT NOT NULL, period TEXT NOT NULL, limit_nano_usd INTEGER, limit_tokens INTEGER,
    nano_usd INTEGER NOT NULL DEFAULT 0, tokens INTEGER NOT NULL DEFAULT 0,
    calls INTEGER NOT NULL DEFAULT 0, unpriced_calls INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (key, period)
) WITHOUT ROWID;
INSERT INTO "ledger_accounts" VALUES('support','2025-03-14',5000000000,1000000,2500000,700,1,0);
INSERT INTO "ledger_accounts" VALUES('support','all',500000000,NULL,12345678,2000,1,0);
INSERT INTO "ledger_accounts" VALUES('évals: local','2025-03',NULL,100000,0,1234,1,1);
CREATE TABLE ledger_format (version INTEGER NOT NULL);
INSERT INTO "ledger_format" VALUES(1);
CREATE TABLE ledger_leases (
    key TEXT NOT NULL, period TEXT NOT NULL, id TEXT NOT NULL, expires_ms INTEGER NOT NULL,
    nano_usd INTEGER NOT NULL, tokens INTEGER NOT NULL, calls INTEGER NOT NULL, unpriced_calls INTEGER NOT NULL,
    PRIMARY KEY (key, period, id)
) WITHOUT ROWID;
INSERT INTO "ledger_leases" VALUES('support','all','b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2b2',1741953600795,166340000,17384,1,0);
INSERT INTO "ledger_leases" VALUES('support','all','c3c3c3c3c3c3c3c3c3c3c3c3c3c3c3c3',8105388400795,166340000,17384,1,0);
CREATE TABLE ledger_settled (id TEXT PRIMARY KEY, at_ms INTEGER NOT NULL);
INSERT INTO "ledger_settled" VALUES('a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1a1',1741953600795);
INSERT INTO "ledger_settled" VALUES('e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5e5',1741953600795);
INSERT INTO "ledger_settled" VALUES('f6f6f6f6f6f6f6f6f6f6f6f6f6f6f6f6',1741953600795);
CREATE TABLE ledger_waiting (
    place INTEGER PRIMARY KEY, key TEXT NOT NULL, period TEXT NOT NULL, id TEXT NOT NULL UNIQUE,
    expires_ms INTEGER NOT NULL, nano_usd INTEGER NOT NULL, tokens INTEGER NOT NULL
);
INSERT INTO "ledger_waiting" VALUES(1,'support','all','d4d4d4d4d4d4d4d4d4d4d4d4d4d4d4d4',1741953602796,166340000,17384);
CREATE INDEX ledger_settled_by_time ON ledger_settled (at_ms);
COMMIT;
