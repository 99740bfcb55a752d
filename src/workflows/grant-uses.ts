/** Counts the uses of grants with `max_uses`. The root counts for the whole tree, so a child's claim climbs to it. */
import {
  condition,
  defineSignal,
  getExternalWorkflowHandle,
  isCancellation,
  patched,
  setHandler,
} from '@temporalio/workflow';
import type { Journal } from '../core/stored/journal.js';

/** The grants that would each cover one call. `key` names a grant within the tree. */
export type Claim = { key: string; max_uses: number }[];
/** For each claim, the index of the grant that had a use left, or -1. */
type Taken = number[];

const claimSignal = defineSignal<[{ from: string; serial: number; claims: Claim[] }]>('claim-uses');
const takenSignal = defineSignal<[{ serial: number; taken: Taken }]>('uses-taken');

export class GrantUses {
  private readonly used = new Map<string, number>();
  private readonly answers = new Map<number, Taken>();
  private serial = 0;

  constructor(private readonly run: { journal: Journal; deadline: string }) {
    setHandler(takenSignal, ({ serial, taken }) => void this.answers.set(serial, taken));
    setHandler(
      claimSignal,
      async ({ from, serial, claims }) => {
        // A worker of release 0.1 lets the signal pass, and a replay must then do the same.
        if (!patched('grant-uses')) return;
        try {
          await getExternalWorkflowHandle(from).signal(takenSignal, {
            serial,
            taken: await this.take(claims),
          });
        } catch {
          // The child has closed, or it is being cancelled with us. Either way nobody waits for the answer.
        }
      },
      { unfinishedPolicy: 'ABANDON' },
    );
  }

  /** A use that is taken is never given back, even if its call does not run. With no answer in time, none is taken. */
  async take(claims: Claim[]): Promise<Taken> {
    const { delegation_id: from, request } = this.run.journal;
    if (!request.parent) return claims.map((claim) => this.takeHere(claim));

    const serial = ++this.serial;
    try {
      await getExternalWorkflowHandle(request.parent.delegation_id).signal(claimSignal, {
        from,
        serial,
        claims,
      });
      const timeLeft = Math.max(Date.parse(this.run.deadline) - Date.now(), 1);
      await condition(() => this.answers.has(serial), timeLeft);
    } catch (error) {
      if (isCancellation(error)) throw error;
    }
    return this.answers.get(serial) ?? claims.map(() => -1);
  }

  private takeHere(claim: Claim): number {
    const usesOf = (key: string): number => this.used.get(key) ?? 0;
    const index = claim.findIndex(({ key, max_uses }) => usesOf(key) < max_uses);
    const grant = claim[index];
    if (grant) this.used.set(grant.key, usesOf(grant.key) + 1);
    return index;
  }
}
