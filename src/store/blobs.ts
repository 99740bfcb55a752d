import { createHash } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { DelegateError } from '../core/errors.js';
import { quote } from '../core/text/text.js';
import type { BlobRef, Store } from './store.js';

export type Content = Uint8Array | AsyncIterable<Uint8Array>;

export function refOf(bytes: Uint8Array): BlobRef {
  return { sha256: createHash('sha256').update(bytes).digest('hex'), size_bytes: bytes.length };
}

/** Where a blob lives below a store's root. The hash may come from a history, so it is validated first. */
export function blobKey(sha256: string): string {
  if (!/^[\da-f]{64}$/.test(sha256)) {
    throw new DelegateError('invalid_argument', `${quote(sha256)} is not the SHA-256 of a stored file.`);
  }
  return `${sha256.slice(0, 2)}/${sha256}`;
}

export function missingBlob(location: string, sha256: string): DelegateError {
  return new DelegateError(
    'not_configured',
    `The store ${location} has no blob ${sha256}. Hosts and workers must use the same store ` +
      '(DELEGATE_STORE), and it must keep blobs for as long as delegations are kept.',
  );
}

/** Writes content to a new file, hashing it on the way. */
export async function writeHashed(file: string, content: Content, { flush = false } = {}): Promise<BlobRef> {
  const hash = createHash('sha256');
  let size = 0;
  async function* hashed(): AsyncGenerator<Uint8Array> {
    for await (const chunk of content instanceof Uint8Array ? [content] : content) {
      hash.update(chunk);
      size += chunk.length;
      yield chunk;
    }
  }
  await writeFile(file, hashed(), { flag: 'wx', flush });
  return { sha256: hash.digest('hex'), size_bytes: size };
}

/** A blob's content. A reader that goes on to the end gets an error there if it does not match the hash. */
export async function* streamBlob(store: Store, sha256: string): AsyncGenerator<Buffer> {
  const hash = createHash('sha256');
  for await (const chunk of (await store.open(sha256)) as AsyncIterable<Buffer>) {
    hash.update(chunk);
    yield chunk;
  }
  if (hash.digest('hex') !== sha256) {
    throw new DelegateError(
      'not_configured',
      `The blob ${sha256} in the store ${store.location} is damaged. Restore it, or share the file again.`,
    );
  }
}

export function readBlob(store: Store, sha256: string): Promise<Buffer> {
  return gathered(streamBlob(store, sha256));
}

export async function gathered(stream: AsyncIterable<Buffer>): Promise<Buffer> {
  const chunks: Buffer[] = [];
  for await (const chunk of stream) chunks.push(chunk);
  return Buffer.concat(chunks);
}
