import { DelegateError } from '../core/errors.js';
import type { FileOwner } from '../core/stored/file-owner.js';
import type { Fact } from '../core/stored/journal.js';
import { storeOf } from '../store/owned-store.js';
import type { Services } from './services.js';

/** The part of an activity's argument that says whose files it works on. Release 0.1 did not send it. */
export interface OwnedWork {
  owner?: FileOwner;
}

/**
 * Runs an activity's work on its owner's part of the store. A tool that ignores its signal can outlive the
 * activity. It can store nothing from then on, because its chat may have been erased since.
 */
export async function withOwnedFiles<Facts extends Fact[]>(
  services: Services,
  { owner }: OwnedWork,
  work: (services: Services) => Promise<Facts>,
): Promise<Facts> {
  const { deployment } = services;
  const store = owner ? storeOf(deployment.storeRoot, owner) : deployment.store;
  let isOver = false;
  const put: typeof store.put = (content) =>
    isOver
      ? Promise.reject(new DelegateError('already_finished', 'The call is over, so nothing was stored.'))
      : store.put(content);
  try {
    const facts = await work({ ...services, deployment: { ...deployment, store: { ...store, put } } });
    return owner && !owner.ownerless ? (facts.map(requireFormat2) as Facts) : facts;
  } finally {
    isOver = true;
  }
}

/** A worker of release 0.1 would not find these files, so it must leave the rest of the run to a newer one. */
function requireFormat2(fact: Fact): Fact {
  return fact.type === 'files_written' ? { format: 2, ...fact } : fact;
}
