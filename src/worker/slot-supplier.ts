import type { ActivitySlotInfo, CustomSlotSupplier, SlotPermit } from '@temporalio/worker';
import type { Slots } from '../activities/slots.js';

/** A worker becomes stalled by time alone, with no event to say so. */
const RECHECK_MS = 250;

/** Tells Temporal's SDK when to fetch another activity task. The SDK holds one permit for each task and each poll. */
export class SlotSupplier implements CustomSlotSupplier<ActivitySlotInfo> {
  readonly type = 'custom';
  private permits = 0;
  private readonly waiting = new Set<() => void>();
  private recheck: NodeJS.Timeout | undefined;

  constructor(private readonly slots: Slots) {}

  reserveSlot(_context: unknown, signal: AbortSignal): Promise<SlotPermit> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const grant = (): void => resolve({});
      this.waiting.add(grant);
      this.grantWaiting();
      if (!this.waiting.has(grant)) return;
      signal.addEventListener('abort', () => {
        this.waiting.delete(grant);
        reject(signal.reason as Error);
      });
    });
  }

  /** For a task that comes straight from this worker's own workflow task, past the queue. */
  tryReserveSlot(): SlotPermit | null {
    if (!this.slots.hasRoom(this.permits)) return null;
    this.permits += 1;
    return {};
  }

  markSlotUsed(): void {
    // The activity takes its slot itself, because only it knows its tenant and its size.
  }

  releaseSlot(): void {
    this.permits -= 1;
    this.grantWaiting();
  }

  private grantWaiting(): void {
    clearTimeout(this.recheck);
    for (const grant of this.waiting) {
      if (!this.slots.hasRoom(this.permits) && !this.slots.shouldSearch(this.permits)) {
        this.recheck = setTimeout(() => this.grantWaiting(), RECHECK_MS).unref();
        return;
      }
      this.permits += 1;
      this.waiting.delete(grant);
      grant();
    }
  }
}
