export const PROJECTION_TABLES = `
CREATE TABLE projections (
  projection INTEGER PRIMARY KEY,
  id TEXT NOT NULL UNIQUE,
  version INTEGER NOT NULL,
  -- How far into the log the rows reach. Its unit is the log's own, as is that of turns.start.
  reached INTEGER NOT NULL,
  state TEXT NOT NULL
);

CREATE TABLE projected_summaries (
  projection INTEGER PRIMARY KEY REFERENCES projections ON DELETE CASCADE,
  body TEXT NOT NULL
);

CREATE TABLE turns (
  projection INTEGER NOT NULL REFERENCES projections ON DELETE CASCADE,
  key INTEGER NOT NULL,
  id TEXT NOT NULL,
  position INTEGER,
  start INTEGER,
  body TEXT NOT NULL,
  PRIMARY KEY (projection, key)
) WITHOUT ROWID;
CREATE INDEX turns_by_id ON turns (projection, id, key);
CREATE INDEX turns_in_order ON turns (projection, position);

CREATE TABLE items (
  item INTEGER PRIMARY KEY,
  projection INTEGER NOT NULL REFERENCES projections ON DELETE CASCADE,
  turn_key INTEGER NOT NULL,
  key TEXT NOT NULL,
  section INTEGER NOT NULL,
  position INTEGER NOT NULL,
  -- Null if the item never had text; 0 while search_index lags behind it.
  indexed INTEGER,
  text TEXT,
  body TEXT NOT NULL,
  UNIQUE (projection, turn_key, key)
);
CREATE INDEX items_in_order ON items (projection, section, position);
CREATE INDEX items_in_turn ON items (projection, turn_key, position);
CREATE INDEX items_to_index ON items (item) WHERE indexed = 0;

CREATE VIRTUAL TABLE search_index USING fts5 (
  text, content = '', contentless_delete = 1, tokenize = 'trigram case_sensitive 1'
);
CREATE TRIGGER forget_text AFTER DELETE ON items WHEN old.indexed IS NOT NULL BEGIN
  DELETE FROM search_index WHERE rowid = old.item;
END;

CREATE TABLE summaries (
  id TEXT PRIMARY KEY,
  cwd TEXT NOT NULL,
  provider TEXT NOT NULL,
  source_kinds TEXT NOT NULL,
  facets TEXT NOT NULL,
  folded_name TEXT NOT NULL,
  folded_preview TEXT NOT NULL,
  body TEXT NOT NULL
);

CREATE TABLE listing (
  id TEXT NOT NULL,
  facet TEXT NOT NULL,
  createdAt INTEGER NOT NULL,
  updatedAt INTEGER NOT NULL,
  recencyAt INTEGER NOT NULL,
  PRIMARY KEY (id, facet)
) WITHOUT ROWID;
CREATE INDEX listing_by_createdAt ON listing (facet, createdAt, id);
CREATE INDEX listing_by_updatedAt ON listing (facet, updatedAt, id);
CREATE INDEX listing_by_recencyAt ON listing (facet, recencyAt, id);
`
