/** Measures the time that does not count towards a run's deadline. Stops that overlap are counted once. */
export class Clock {
  /** How many times the clock has been stopped. */
  stops = 0;
  private reasons = 0;
  private stoppedAt = 0;
  private earlierMs = 0;

  get stoppedMs(): number {
    return this.earlierMs + (this.reasons > 0 ? Date.now() - this.stoppedAt : 0);
  }

  /** Stops the clock until the returned function is called, once. */
  stop(): () => void {
    this.stops += 1;
    if (this.reasons++ === 0) this.stoppedAt = Date.now();
    return () => {
      if (--this.reasons === 0) this.earlierMs += Date.now() - this.stoppedAt;
    };
  }
}
