import { CancellationScope, CancelledFailure } from '@temporalio/workflow';
import { CANCELLED } from '../core/decisions/failures.js';

export function throwIfCancelled(): void {
  if (CancellationScope.current().consideredCancelled) throw new CancelledFailure(CANCELLED.error);
}
