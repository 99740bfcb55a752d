import { HttpError } from './errors.js';

const TENANT_SHARE = 0.75;

/** Limits how many requests or uploads are open at once, both in total and for each tenant. */
export class Capacity {
  private readonly held = new Map<string, number>();
  private total = 0;

  /** `what` names the things that are counted, for the error. */
  constructor(
    private readonly what: string,
    private readonly most: number,
  ) {}

  /** Takes a slot, or throws a 429. Call the returned function once to release the slot. */
  take(tenantId: string): () => void {
    const share = Math.ceil(this.most * TENANT_SHARE);
    if (this.total >= this.most || (this.held.get(tenantId) ?? 0) >= share) {
      throw new HttpError(
        429,
        `This server takes ${this.most} ${this.what} at once, and ${share} from one tenant. Try again shortly.`,
      );
    }
    this.count(tenantId, 1);
    return () => this.count(tenantId, -1);
  }

  private count(tenantId: string, change: number): void {
    this.total += change;
    const held = (this.held.get(tenantId) ?? 0) + change;
    if (held === 0) this.held.delete(tenantId);
    else this.held.set(tenantId, held);
  }
}
