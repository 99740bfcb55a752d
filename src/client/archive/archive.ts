import type { Client } from '@temporalio/client';
import pLimit from 'p-limit';
import { readDelegationId } from '../../core/arguments/delegation-id.js';
import type { Archived } from '../../core/stored/archived.js';
import { checkFormat } from '../../core/stored/format.js';
import { parseEntries } from '../../core/stored/parse-entries.js';
import { fromBytes, toBytes } from '../../history/payload-bytes.js';
import { ownerFolder, type OwnerKeys } from '../../store/owned-store.js';
import { sha256 } from '../../store/sha256.js';
import type { StoreRoot } from '../../store/store.js';

const REMOVALS_AT_ONCE = 32;
const JOURNAL_KEY = /^archive\/([\da-f]{64})\/([\da-f]{64})\/([\da-f-]{36})$/;

/** Where one delegation is archived. */
export interface ArchivePlace extends Required<OwnerKeys> {
  id: string;
}

/**
 * The journals of ended delegations, in the store. Each lies at `archive/<tenant>/<chat>/<id>`, so erasure is a
 * removal by prefix. A reader knows only the ID, so `archive-index/<id>` holds that key, and nothing else.
 */
export class Archive {
  constructor(
    private readonly client: Client,
    private readonly store: StoreRoot,
  ) {}

  async placeOf(id: string): Promise<ArchivePlace | undefined> {
    const key = await this.store.read(indexKey(id));
    return key && toPlace(key.toString());
  }

  async read(place: ArchivePlace): Promise<Archived | undefined> {
    const bytes = await this.store.read(journalKey(place));
    if (!bytes) return undefined;
    const archived = await fromBytes<Archived>(this.client, place.id, bytes);
    checkFormat(archived);
    checkFormat(archived.journal.request);
    parseEntries(archived.journal.entries);
    return archived;
  }

  /** Those of one owner, or of all. With `since`, it leaves out journals that were last written before then. */
  async *places(owner?: OwnerKeys, since?: Date): AsyncGenerator<ArchivePlace> {
    for await (const { key, modified } of this.store.list(
      owner ? ownerFolder('archive', owner) : 'archive',
    )) {
      const place = toPlace(key);
      if (place && (!since || modified >= since)) yield place;
    }
  }

  /** The first step of a write. The writer must then confirm that Temporal still has the delegation. */
  index(place: ArchivePlace): Promise<void> {
    return this.store.write(indexKey(place.id), Buffer.from(journalKey(place)));
  }

  /**
   * Erasure removes the index entry first. If the entry is gone after this write, an erasure ran meanwhile, and
   * the write is undone.
   */
  async write(place: ArchivePlace, archived: Archived): Promise<void> {
    await this.store.write(journalKey(place), await toBytes(this.client, place.id, archived));
    if (!(await this.store.has(indexKey(place.id)))) await this.store.remove(journalKey(place));
  }

  /** Undoes `index`, unless an earlier write has succeeded. */
  async unindex(place: ArchivePlace): Promise<void> {
    if (!(await this.store.has(journalKey(place)))) await this.store.remove(indexKey(place.id));
  }

  /** `ids` are all of the owner's delegations, archived or not, since a write may be under way for any of them. */
  async erase(owner: OwnerKeys, ids: Iterable<string>): Promise<void> {
    await pLimit(REMOVALS_AT_ONCE).map(ids, (id) => this.store.remove(indexKey(id)));
    await this.store.removeFolder(ownerFolder('archive', owner));
  }
}

function journalKey(place: ArchivePlace): string {
  return `${ownerFolder('archive', place)}/${nameOf(place.id)}`;
}

function indexKey(id: string): string {
  return `archive-index/${nameOf(id)}`;
}

/** Anyone with access to Temporal can choose a workflow's ID, so none is trusted to be a UUID. */
function nameOf(id: string): string {
  return readDelegationId(id) === id ? id : sha256(id);
}

function toPlace(key: string): ArchivePlace | undefined {
  const [, tenant, chat, id] = JOURNAL_KEY.exec(key) ?? [];
  return tenant && chat && id ? { tenant, chat, id } : undefined;
}
