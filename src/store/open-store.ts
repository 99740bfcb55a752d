import { resolve } from 'node:path';
import { DelegateError } from '../core/errors.js';
import { folderStore } from './folder-store.js';
import { s3Store } from './s3-store.js';
import type { StoreRoot } from './store.js';

/** The store at a folder or at `s3://bucket/prefix`. Nothing is touched until it is used. */
export function openStore(location: string): StoreRoot {
  const [, bucket, prefix = ''] = /^s3:\/\/([\w.-]+)(?:\/(.*))?$/i.exec(location) ?? [];
  if (bucket !== undefined) return s3Store(bucket, prefix.split('/').filter(Boolean));
  if (location.trim() === '' || /^[a-z][a-z\d+.-]+:\/\//i.test(location)) {
    // The location is not repeated: a URL of another kind may hold a password.
    throw new DelegateError('not_configured', 'The store must be a folder or s3://bucket/prefix.');
  }
  return folderStore(resolve(location));
}
