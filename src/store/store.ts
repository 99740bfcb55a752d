import type { Readable } from 'node:stream';

export interface BlobRef {
  sha256: string;
  size_bytes: number;
}

/**
 * Blobs named by the SHA-256 of their content. A store that is full or cannot be reached throws the DelegateError
 * `unavailable` within 10 s. One that is not set up, is read-only or lacks a blob throws `not_configured`.
 */
export interface Store {
  /** A folder's absolute path, or `s3://bucket/prefix`. */
  readonly location: string;
  /** Safe to repeat and to race. A stream is never held in memory whole. */
  put(content: Uint8Array | AsyncIterable<Uint8Array>): Promise<BlobRef>;
  open(sha256: string): Promise<Readable>;
  close(): void;
}
