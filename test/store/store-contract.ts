import { createHash, randomBytes } from 'node:crypto';
import { Readable } from 'node:stream';
import { expect, it } from 'vitest';
import { readBlob } from '../../src/store/blobs.js';
import type { Store } from '../../src/store/store.js';

const sha256 = (bytes: Buffer) => createHash('sha256').update(bytes).digest('hex');

/** What every kind of store must do. */
export function itIsAStore(open: () => Store): void {
  it.each([0, 1, 3_000_000])('gives back %i bytes, put whole or as a stream', async (size) => {
    const store = open();
    for (const streamed of [false, true]) {
      const bytes = randomBytes(size);
      const blob = await store.put(
        streamed ? Readable.from([bytes.subarray(0, 7), bytes.subarray(7)]) : bytes,
      );
      expect(blob).toEqual({ sha256: sha256(bytes), size_bytes: size });
      expect((await readBlob(store, blob.sha256)).equals(bytes)).toBe(true);
    }
  });

  it('lets puts of one content race', async () => {
    const store = open();
    const bytes = randomBytes(100_000);
    await Promise.all(Array.from({ length: 32 }, () => store.put(bytes)));
    expect((await readBlob(store, sha256(bytes))).equals(bytes)).toBe(true);
  });

  it("keeps nothing of a stream that fails, and throws that stream's own error", async () => {
    const store = open();
    const [bytes, failure] = [randomBytes(10), new Error('the source broke')];
    async function* broken() {
      yield bytes;
      throw failure;
    }
    await expect(store.put(broken())).rejects.toBe(failure);
    await expect(store.open(sha256(bytes))).rejects.toMatchObject({
      code: 'not_configured',
      message: expect.stringContaining('must use the same store'),
    });
  });

  it.each(['', '../secret', 'A'.repeat(64), `${'a'.repeat(64)}\n`])('refuses the hash %j', async (hash) => {
    await expect(open().open(hash)).rejects.toMatchObject({ code: 'invalid_argument' });
  });
}
