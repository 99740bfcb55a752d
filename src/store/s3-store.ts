import crypto from 'node:crypto';
import { createReadStream } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import type * as Sdk from '@aws-sdk/client-s3';
import { DelegateError, messageOf } from '../core/errors.js';
import { KIB } from '../core/limits/limits.js';
import { blobKey, missingBlob, refOf, writeHashed } from './blobs.js';
import { diskFault, fullError } from './disk-fault.js';
import type { BlobRef, Store } from './store.js';

/** How long a request may go without moving a byte. With the SDK's loading, it stays under 10 s. */
const SILENCE_MS = 7000;
const ATTEMPTS = 3;
const FULL = /quota|storage ?(full|limit|cap)|insufficient ?(storage|capacity)|no space left/i;

type Request<Result> = (s3: Sdk.S3, abortSignal: AbortSignal, progress: () => void) => Promise<Result>;

export function s3Store(bucket: string, prefix: string[], silenceMs = SILENCE_MS): Store {
  const location = `s3://${[bucket, ...prefix].join('/')}`;
  const objectOf = (sha256: string) => ({ Bucket: bucket, Key: [...prefix, blobKey(sha256)].join('/') });
  const silence = () => new Error(`no answer for ${silenceMs / 1000} s`);
  const uploading = new Map<string, Promise<BlobRef>>();
  let client: Promise<Sdk.S3> | undefined;

  function explain(cause: unknown): DelegateError {
    const reason = cause instanceof Error ? `${cause.name}: ${cause.message}` : messageOf(cause);
    if (isFull(cause)) return fullError(`The store ${location}`, reason, cause);
    const [code, advice] = isTransient(cause)
      ? ['unavailable', 'Check the endpoint and the network, then try again.']
      : ['not_configured', 'Check that the bucket exists, and the AWS_* credentials and region.'];
    return new DelegateError(code, `The store ${location} cannot be used (${reason}). ${advice}`, { cause });
  }

  /** The SDK cannot retry a streamed body, and has no deadline for finding credentials; this does both. */
  async function send<Result>(request: Request<Result>): Promise<Result> {
    const s3 = await (client ??= createClient());
    const abort = new AbortController();
    const timer = setTimeout(() => abort.abort(), silenceMs);
    const gaveUp = new Promise<never>((_, reject) => {
      abort.signal.addEventListener('abort', () => reject(silence()));
    });
    try {
      for (let attempt = 1; ; attempt++) {
        try {
          return await Promise.race([gaveUp, request(s3, abort.signal, () => timer.refresh())]);
        } catch (error) {
          if (abort.signal.aborted || attempt === ATTEMPTS || isFull(error) || !isTransient(error)) {
            throw error;
          }
          await sleep(100 * attempt);
        }
      }
    } finally {
      clearTimeout(timer);
    }
  }

  /** Equal files are common in one share, and some servers take a second for each write that meets another. */
  function uploadOnce(blob: BlobRef, source: Uint8Array | string): Promise<BlobRef> {
    const under =
      uploading.get(blob.sha256) ?? upload(blob, source).finally(() => uploading.delete(blob.sha256));
    uploading.set(blob.sha256, under);
    return under;
  }

  /** A blob that is there already is sent again: that renews its age for a lifecycle rule. */
  async function upload(blob: BlobRef, source: Uint8Array | string): Promise<BlobRef> {
    const object = {
      ...objectOf(blob.sha256),
      ContentLength: blob.size_bytes,
      ...(await checksumOf(blob, source)),
    };
    await send(async (s3, abortSignal, progress) => {
      const Body = Readable.from(reporting(source, progress), { objectMode: false });
      return s3.putObject({ ...object, Body }, { abortSignal }).finally(() => Body.destroy());
    }).catch((error: unknown) => Promise.reject(explain(error)));
    return blob;
  }

  /** Only time spent waiting for the server counts as silence, not time that the reader takes. */
  async function* download(body: Readable): AsyncGenerator<Buffer> {
    const watch = () => setTimeout(() => body.destroy(silence()), silenceMs);
    let timer = watch();
    try {
      for await (const chunk of body as AsyncIterable<Buffer>) {
        clearTimeout(timer);
        yield chunk;
        timer = watch();
      }
    } catch (error) {
      throw explain(error);
    } finally {
      clearTimeout(timer);
    }
  }

  return {
    location,

    async put(content) {
      if (content instanceof Uint8Array) return uploadOnce(refOf(content), content);
      // An object's key is its hash, which is known only at the end: the stream waits on disk till then.
      let folder: string | undefined;
      try {
        folder = await mkdtemp(join(tmpdir(), 'delegate-upload-'));
        const file = join(folder, 'blob');
        return await uploadOnce(await writeHashed(file, content), file);
      } catch (error) {
        throw diskFault(`The temporary folder ${tmpdir()} (TMPDIR), where uploads wait,`, error) ?? error;
      } finally {
        if (folder !== undefined) await rm(folder, { recursive: true, force: true });
      }
    },

    async open(sha256) {
      const object = objectOf(sha256);
      try {
        const body = (await send((s3, abortSignal) => s3.getObject(object, { abortSignal })))
          .Body as Readable;
        return Readable.from(download(body), { objectMode: false }).once('close', () => body.destroy());
      } catch (error) {
        throw (error as Error).name === 'NoSuchKey' ? missingBlob(location, sha256) : explain(error);
      }
    },

    close() {
      client?.then((s3) => s3.destroy()).catch(() => undefined);
      client = undefined;
    },
  };
}

async function createClient(): Promise<Sdk.S3> {
  const { S3 } = await import('@aws-sdk/client-s3');
  const { AWS_ENDPOINT_URL_S3, AWS_ENDPOINT_URL, AWS_REGION, AWS_DEFAULT_REGION } = process.env;
  const customEndpoint = [AWS_ENDPOINT_URL_S3, AWS_ENDPOINT_URL].some(Boolean);
  return new S3({
    region: [AWS_REGION, AWS_DEFAULT_REGION, customEndpoint ? 'us-east-1' : undefined].find(Boolean),
    forcePathStyle: customEndpoint,
    maxAttempts: 1,
    expectContinueHeader: false,
    // Many S3-compatible servers reject the SDK's trailing checksums, so an upload brings its own in a header.
    requestChecksumCalculation: 'WHEN_REQUIRED',
    responseChecksumValidation: 'WHEN_REQUIRED',
    // Each failure is thrown with its cause; the SDK would also print those of streamed uploads.
    logger: { debug: ignore, info: ignore, warn: ignore, error: ignore },
  });
}

const ignore = (): void => undefined;

/** A bucket with Object Lock refuses an upload with no checksum. Every server knows MD5, but FIPS mode forbids it. */
async function checksumOf(
  blob: BlobRef,
  source: Uint8Array | string,
): Promise<Pick<Sdk.PutObjectRequest, 'ContentMD5' | 'ChecksumSHA256'>> {
  if (crypto.getFips()) return { ChecksumSHA256: Buffer.from(blob.sha256, 'hex').toString('base64') };
  const hash = crypto.createHash('md5');
  for await (const chunk of reporting(source, ignore)) hash.update(chunk);
  return { ContentMD5: hash.digest('base64') };
}

/** Bytes, or the file of that name, in chunks: each one taken shows that a slow upload is alive. */
async function* reporting(source: Uint8Array | string, progress: () => void): AsyncGenerator<Uint8Array> {
  for await (const chunk of typeof source === 'string' ? createReadStream(source) : slices(source)) {
    progress();
    yield chunk as Uint8Array;
  }
}

function* slices(bytes: Uint8Array): Generator<Uint8Array> {
  for (let from = 0; from < bytes.length; from += 64 * KIB) yield bytes.subarray(from, from + 64 * KIB);
}

/** S3 itself has no quota, so each compatible server has its own code for one, under a status from 400 to 507. */
function isFull(error: unknown): boolean {
  const { name = '', message = '', $metadata } = error as Partial<Sdk.S3ServiceException>;
  const status = $metadata?.httpStatusCode;
  // A quota on the rate of requests is not one on space.
  if (status === undefined || status === 429 || name === 'SlowDown') return false;
  return status === 507 || FULL.test(`${name} ${message}`);
}

function isTransient(error: unknown): boolean {
  const { name, message, $metadata } = error as Partial<Sdk.S3ServiceException>;
  if (name === 'CredentialsProviderError' || message === 'Region is missing') return false;
  const status = $metadata?.httpStatusCode;
  return (
    status === undefined || status >= 500 || status === 408 || status === 429 || name === 'RequestTimeout'
  );
}
