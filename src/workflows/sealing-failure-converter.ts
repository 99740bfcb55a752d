import { DefaultFailureConverter } from '@temporalio/common';

/**
 * Moves each failure's message and stack into a payload, so that a codec can encrypt them. The SDK loads this file
 * by its path.
 */
export const failureConverter = new DefaultFailureConverter({ encodeCommonAttributes: true });
