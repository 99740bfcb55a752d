/** Counts the time that a run's deadline does not: that in which at least one reason to stop the clock holds. */
export class Clock {
  private reasons = 0;
  private stoppedAt = 0;
  private earlierMs = 0;

  get stoppedMs(): number {
    return this.earlierMs + (this.reasons > 0 ? Date.now() - this.stoppedAt : 0);
  }

  /** Stops the clock until the returned function is called, once. */
  stop(): () => void {
    if (this.reasons++ === 0) this.stoppedAt = Date.now();
    return () => {
      if (--this.reasons === 0) this.earlierMs += Date.now() - this.stoppedAt;
    };
  }
}
