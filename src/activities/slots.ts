/** Who holds this worker's slots, and who may have one. This file only counts and decides. */

/** A worker is stalled while calls that are at least this old hold nearly all of its slots. */
export const STALL_MS = {
  shared: 3000,
  // Searching changes the order of the queue, and a worker that has seen only one tenant is unlikely to find
  // another.
  lone: 30_000,
};
/** How long a worker counts as shared after it has met a second tenant. */
const SHARED_MS = 10 * 60_000;
const NEARLY_ALL = 0.95;
/** How many tasks a stalled worker looks at together, in search of another tenant's. */
const SEARCH_WIDTH = 2;
/** One tenant gets this part of the spare slots that are free, so that several can hang before none is left. */
const SPARE_SHARE = 1 / 4;

export interface Need {
  tenant: string;
  /** An estimate of the memory that the call takes. */
  bytes: number;
}

export interface Hold {
  tenant: string;
  /** How many slots it takes: one, or more if it needs more memory than a slot has. */
  weight: number;
  since: number;
}

/**
 * There are `limit` regular slots, which any tenant may fill. A few spare slots come on top. They are for
 * tenants that hold less than an equal share, and tasks are fetched for them only while the worker is stalled.
 */
export class Slots {
  private readonly regular = new Set<Hold>();
  private readonly spare = new Set<Hold>();
  private readonly spareLimit: number;
  private readonly slotBytes: number;
  private lastTenant: string | undefined;
  private sharedUntil = 0;

  constructor(
    private readonly limit: number,
    memoryBytes: number,
  ) {
    this.spareLimit = Math.max(Math.ceil(limit / 10), 8);
    this.slotBytes = memoryBytes / (limit + this.spareLimit);
  }

  /** Notes that a tenant has work on this task queue. */
  meet(tenant: string): void {
    if (tenant !== (this.lastTenant ?? tenant)) this.sharedUntil = Date.now() + SHARED_MS;
    this.lastTenant = tenant;
  }

  /**
   * Whether a regular slot is left for one more task, when the worker already has `tasks`. Tasks that hold no slot
   * yet are assumed to need as much memory as those that do.
   */
  hasRoom(tasks: number): boolean {
    const held = weightOf(this.regular);
    return held + this.withoutSlot(tasks) * (held / this.regular.size || 1) < this.limit;
  }

  /**
   * Whether to fetch one more task although no regular slot is free, in case its tenant qualifies for a spare one.
   */
  shouldSearch(tasks: number): boolean {
    if (this.withoutSlot(tasks) >= Math.min(SEARCH_WIDTH, this.spareLimit - this.spare.size)) return false;
    const old = Date.now() - (Date.now() < this.sharedUntil ? STALL_MS.shared : STALL_MS.lone);
    return weightOf(this.regular, ({ since }) => since <= old) >= this.limit * NEARLY_ALL;
  }

  /** A call is admitted while any part of a regular slot is free, so that even the largest call can run. */
  take({ tenant, bytes }: Need): Hold | undefined {
    this.meet(tenant);
    const hold = { tenant, weight: Math.max(bytes / this.slotBytes, 1), since: Date.now() };
    if (weightOf(this.regular) < this.limit) this.regular.add(hold);
    else if (this.mayHaveSpare(hold)) this.spare.add(hold);
    else return undefined;
    return hold;
  }

  release(hold: Hold): void {
    this.regular.delete(hold);
    this.spare.delete(hold);
  }

  private withoutSlot(tasks: number): number {
    return Math.max(tasks - this.regular.size - this.spare.size, 0);
  }

  private mayHaveSpare(wanted: Hold): boolean {
    const isOwn = ({ tenant }: Hold): boolean => tenant === wanted.tenant;
    const tenants = new Set([...this.regular, ...this.spare, wanted].map(({ tenant }) => tenant));
    const ownSpare = weightOf(this.spare, isOwn);
    return (
      weightOf(this.regular, isOwn) + ownSpare < this.limit / tenants.size &&
      ownSpare < (this.spareLimit - this.spare.size) * SPARE_SHARE &&
      // Heavy calls stop at the spare slots' memory, and never keep a light one out.
      (wanted.weight === 1 || weightOf(this.spare) < this.spareLimit)
    );
  }
}

function weightOf(holds: Set<Hold>, counts?: (hold: Hold) => boolean): number {
  let total = 0;
  for (const hold of holds) if (!counts || counts(hold)) total += hold.weight;
  return total;
}
