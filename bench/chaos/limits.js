/** Shorter than the defaults, so that a run spends its time on faults and not on waiting them out. */
export const LIMITS = {
  heartbeatTimeoutSeconds: 5,
  streamSilenceSeconds: 3,
  shutdownGraceSeconds: 1,
  retryInitialSeconds: 0.2,
  retryMaxSeconds: 2,
};
