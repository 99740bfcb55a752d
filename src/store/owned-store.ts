/** Each chat's blobs lie in a folder of their own, so erasing a chat takes no bytes that another chat needs. */
import { DelegateError } from '../core/errors.js';
import type { FileOwner } from '../core/stored/file-owner.js';
import type { Store, StoreRoot } from './store.js';

/** A tenant, or one of its chats, by the hashes of its scope. */
export interface OwnerKeys {
  tenant: string;
  chat?: string;
}

/** The folder below `area` that holds an owner's data. Keys come from histories, so none is trusted to be a hash. */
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

/** A missing blob is one. So is a denial, which is how S3 reports a missing object to those who may not list. */
function isLastingFault(error: unknown): boolean {
  return error instanceof DelegateError && error.code === 'not_configured';
}
