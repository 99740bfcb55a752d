import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { startServer } from '../../src/server/embedded-server.js';

/** A server whose SQLite files can be searched. */
export async function startSearchableServer() {
  const folder = mkdtempSync(join(tmpdir(), 'delegate-database-'));
  const server = await startServer({ dbFile: join(folder, 'temporal.db'), uiPort: false });
  const read = (name: string) => readFileSync(join(folder, name));
  return {
    address: server.address,
    /** Those of `texts` that the database or its write-ahead log holds, as they are or in base64. */
    find(texts: string[]): string[] {
      // The log goes first: a checkpoint between the reads moves pages from it to the database.
      const files = readdirSync(folder).sort().reverse().map(read);
      return texts.filter((text) =>
        spellings(text).some((form) => files.some((file) => file.includes(form))),
      );
    },
    async stop() {
      await server.stop();
      rmSync(folder, { recursive: true, force: true });
    },
  };
}

/** Base64 spells a text in three ways, by its offset. The characters at each end depend on its neighbours. */
export function spellings(text: string): string[] {
  const encoded = (offset: number) => Buffer.from(' '.repeat(offset) + text).toString('base64');
  return [text, ...[0, 1, 2].map((offset) => encoded(offset).slice(4, -4))];
}
