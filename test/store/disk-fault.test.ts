import { writeFile } from 'node:fs/promises';
import { constants } from 'node:os';
import { Readable } from 'node:stream';
import { expect, it, vi } from 'vitest';
import { s3Store } from '../../src/store/s3-store.js';
import { filesIn, newStore } from '../support/folders.js';

// Only root can make a disk that is really full or read-only.
vi.mock('node:fs/promises', { spy: true });

function failNextWrite(code: string, errno: number): void {
  const error = Object.assign(new Error(`${code}: write`), { code, errno: -errno, syscall: 'write' });
  vi.mocked(writeFile).mockRejectedValueOnce(error);
}

const { ENOSPC, EDQUOT, EROFS } = constants.errno;

it.each([
  ['ENOSPC', ENOSPC, 'unavailable', /is full \(ENOSPC.*Free some space/],
  ['Unknown system error', EDQUOT, 'unavailable', /is full \(EDQUOT.*raise its quota/],
  ['EROFS', EROFS, 'not_configured', /is read-only \(EROFS.*Mount it for writing/],
])('names %s (%i) and what to do, and works once it is fixed', async (name, errno, code, advice) => {
  const store = newStore();
  failNextWrite(name, errno);
  const error = await store.put(Buffer.from('a')).catch((thrown) => thrown);
  expect(error).toMatchObject({ code, message: expect.stringMatching(advice) });
  expect(error.message).toContain(store.location);

  await store.put(Buffer.from('a'));
  expect(Object.values(filesIn(store.location))).toEqual(['a']);
});

it('names the temporary folder when an upload cannot wait there', async () => {
  failNextWrite('ENOSPC', ENOSPC);
  await expect(s3Store('bucket', []).put(Readable.from([Buffer.from('a')]))).rejects.toMatchObject({
    code: 'unavailable',
    message: expect.stringMatching(/temporary folder .*TMPDIR.* is full/),
  });
});
