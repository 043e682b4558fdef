-- The forms that browsers have lately sent, so that one which arrives twice acts once.

CREATE TABLE sent_forms (
    digest TEXT PRIMARY KEY,
    expires BIGINT NOT NULL,
    response BLOB                       -- encrypted, and NULL while the first copy is being handled
);
