interface Account {
  spent: number;
  leasedUpTo: number;
}

/** What a delegation's running children have said they spent, and how much more each may spend unasked. */
export class ChildLedger {
  private readonly accounts = new Map<string, Account>();

  /** A child drops out once it is in `ended`, because from then on the journal holds its usage. */
  constructor(private readonly ended: ReadonlySet<string>) {}

  report(child: string, spent: number, { keepsLease }: { keepsLease: boolean }): void {
    const leasedUpTo = keepsLease ? (this.accounts.get(child)?.leasedUpTo ?? 0) : 0;
    this.accounts.set(child, { spent, leasedUpTo });
  }

  lease(child: string, tokens: number): void {
    const account = this.accounts.get(child);
    if (account && tokens > 0) account.leasedUpTo = account.spent + tokens;
  }

  free(child: string): void {
    const account = this.accounts.get(child);
    if (account) account.leasedUpTo = 0;
  }

  spent(): number {
    return this.running().reduce((sum, [, { spent }]) => sum + spent, 0);
  }

  /** The part of the leases that has not been reported as spent. */
  leased(): number {
    return this.running().reduce(
      (sum, [, { spent, leasedUpTo }]) => sum + Math.max(leasedUpTo - spent, 0),
      0,
    );
  }

  leaseholders(): string[] {
    return this.running().flatMap(([child, { leasedUpTo }]) => (leasedUpTo > 0 ? [child] : []));
  }

  private running(): [string, Account][] {
    for (const child of this.accounts.keys()) if (this.ended.has(child)) this.accounts.delete(child);
    return [...this.accounts];
  }
}
