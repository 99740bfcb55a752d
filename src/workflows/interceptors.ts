import type { WorkflowInterceptors } from '@temporalio/workflow';
import { deferQueries } from './defer-queries.js';
import { oneResultAtATime } from './one-result-at-a-time.js';

/** Every bundle of the workflows needs these. Without them, a history with local activities may not replay. */
export function interceptors(): WorkflowInterceptors {
  const { internals, outbound } = oneResultAtATime();
  return { internals: [...deferQueries().internals, ...internals], outbound };
}
