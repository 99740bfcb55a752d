/** Each chat's blobs are in their own folder, so erasing one chat never deletes a blob that another needs. */
import { DelegateError } from '../core/errors.js';
import type { FileOwner } from '../core/stored/file-owner.js';
import type { Store, StoreRoot } from './store.js';

/** A tenant, or one of its chats, by the hashes of its scope. */
export interface OwnerKeys {
  tenant: string;
  chat?: string;
}

/** The folder below `area` that holds an owner's data. The keys come from histories, so they are validated first. */
export function ownerFolder(area: 'files' | 'archive', { tenant, chat }: OwnerKeys): string {
  const keys = chat === undefined ? [tenant] : [tenant, chat];
  if (!keys.every((key) => /^[\da-f]{64}$/.test(key))) {
    throw new DelegateError('invalid_argument', 'The keys of this delegation’s scope are not hashes.');
  }
  return [area, ...keys].join('/');
}

/**
 * The store as one delegation uses it. Release 0.1 knows only the ownerless blobs at the root, so a run that it
 * started writes there. Any run reads both places, because it may continue a run of the other kind.
 */
export function storeOf(root: StoreRoot, owner: FileOwner): Store {
  const owned = root.blobsIn(ownerFolder('files', owner));
  const [home, other] = owner.ownerless ? [root, owned] : [owned, root];
  return {
    ...home,
    open: (sha256) =>
      home.open(sha256).catch((error: unknown) => {
        if (!isLastingFault(error)) throw error;
        return other.open(sha256).catch((second: unknown) => {
          throw isLastingFault(second) ? error : second;
        });
      }),
  };
}

/** True for a missing blob, and for access denied, which is how S3 reports one without the ListBucket permission. */
function isLastingFault(error: unknown): boolean {
  return error instanceof DelegateError && error.code === 'not_configured';
}
