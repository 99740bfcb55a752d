import { DefaultFailureConverter } from '@temporalio/common';

/** Moves each failure's message and stack into a payload, where a codec reaches them. Loaded by its path. */
export const failureConverter = new DefaultFailureConverter({ encodeCommonAttributes: true });
