import { PICTURE_BYTES, PICTURE_PIXELS } from '../../../core/limits/pictures.js';
import type { ImageRef } from '../../../core/stored/message.js';
import { ToolError } from '../tool-error.js';
import { mediaTypeOf, PDF } from './media-type.js';
import { pictureSize } from './picture-size.js';

export type Picture = Omit<ImageRef, 'sha256'>;

/** Call this before the bytes are fetched or decoded. Throws `ToolError`. */
export function checkPictureBytes(size: number): void {
  if (size <= PICTURE_BYTES) return;
  throw new ToolError(`The picture is over the limit of ${PICTURE_BYTES} bytes. Use a smaller copy.`);
}

/** Returns a picture's type and size. Throws `ToolError` for one that providers would refuse. */
export function checkPicture(bytes: Buffer): Picture {
  checkPictureBytes(bytes.length);
  const mime_type = mediaTypeOf(bytes);
  if (mime_type === undefined || mime_type === PDF) {
    throw new ToolError('The picture is not a PNG, JPEG, GIF or WebP. Convert it to one of these.');
  }
  const size = pictureSize(bytes, mime_type);
  if (!size) throw new ToolError(`The picture (${mime_type}) is damaged or cut short. Use another copy.`);
  if (Math.max(size.width, size.height) > PICTURE_PIXELS) {
    throw new ToolError(
      `The picture has ${size.width}x${size.height} pixels, and the limit is ${PICTURE_PIXELS} a side. Use a smaller copy.`,
    );
  }
  return { size_bytes: bytes.length, mime_type, ...size };
}

/** The placeholder for a picture in a result's text. `number` is its place among the result's pictures, from 1. */
export function pictureLabel({ mime_type, width, height, size_bytes }: Picture, number: number): string {
  return `[Picture ${number}: ${mime_type}, ${width}x${height} pixels, ${size_bytes} bytes]`;
}
