/** The tightest of the providers' documented limits, so that any of them can continue a transcript. */
import type { ImageRef } from '../stored/message.js';
import { MIB } from './limits.js';

/** Anthropic and Bedrock take 5 MiB of base64, and 8000 pixels a side. */
export const PICTURE_BYTES = 3.75 * MIB;
export const PICTURE_PIXELS = 8000;

/** Bedrock takes no more, and Anthropic takes more only if all are small. */
export const PICTURES_PER_REQUEST = 20;
/** As base64 this is 16 MiB, which leaves room for text in the 20 MB of a request to Google. */
export const PICTURE_BYTES_PER_REQUEST = 12 * MIB;

type Sized = Pick<ImageRef, 'size_bytes'>;

export function bytesOf(pictures: Sized[]): number {
  return pictures.reduce((sum, { size_bytes }) => sum + size_bytes, 0);
}

/** How much of one request's allowance these pictures take. Up to 1, they fit. */
export function shareOfRequest(pictures: Sized[]): number {
  return Math.max(pictures.length / PICTURES_PER_REQUEST, bytesOf(pictures) / PICTURE_BYTES_PER_REQUEST);
}
