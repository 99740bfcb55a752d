import { DelegateError } from '../../core/errors.js';
import { MIB } from '../../core/limits/limits.js';
import { bytesOf } from '../../core/limits/pictures.js';
import type { ImageRef } from '../../core/stored/message.js';
import { readBlob } from '../../store/blobs.js';
import type { Store } from '../../store/store.js';
import { untilAborted } from '../context.js';

/** Each picture's base64 data, keyed by its SHA-256. */
export type PictureData = ReadonlyMap<string, string>;

/**
 * The limit for all model calls of this process together. A call keeps a few copies of its pictures until it ends.
 */
export const PICTURE_BYTES_IN_FLIGHT = 128 * MIB;

/** The calls that have loaded their pictures, followed by the waiting calls in order of arrival. */
const calls = new Set<{ bytes: number; begin: () => void }>();

/**
 * Waits until there is memory for the pictures, loads them, and calls `use`. A picture that is missing from the
 * store is left out. Throws on an abort, and when the store cannot be reached.
 */
export async function withPictureData<Result>(
  store: Store | undefined,
  pictures: ImageRef[],
  signal: AbortSignal,
  use: (data: PictureData) => Promise<Result>,
): Promise<Result> {
  const data = new Map<string, string>();
  if (!store || pictures.length === 0) return use(data);

  const load = async (sha256: string): Promise<void> => {
    try {
      data.set(sha256, (await readBlob(store, sha256)).toString('base64'));
    } catch (error) {
      if (!(error instanceof DelegateError) || error.retryable) throw error;
    }
  };
  let begin!: () => void;
  const turn = new Promise<void>((resolve) => (begin = resolve));
  const call = { bytes: bytesOf(pictures), begin };
  try {
    calls.add(call);
    startWaitingCalls();
    const hashes = new Set(pictures.map(({ sha256 }) => sha256));
    await untilAborted(signal, () => turn.then(() => Promise.all([...hashes].map(load))));
    return await use(data);
  } finally {
    calls.delete(call);
    startWaitingCalls();
  }
}

function startWaitingCalls(): void {
  let held = 0;
  for (const { bytes, begin } of calls) {
    held += bytes;
    if (held > PICTURE_BYTES_IN_FLIGHT) return;
    begin();
  }
}
