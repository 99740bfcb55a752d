import { MIB } from '../../../core/limits/limits.js';
import { gathered } from '../../../store/blobs.js';
import type { BlobRef } from '../../../store/store.js';
import { ToolError } from '../tool-error.js';
import type { ToolOutput, WorkspaceContext } from '../tool-shape.js';
import { type PdfRequest, pdfText } from './pdf-text.js';
import { checkPicture, checkPictureBytes, pictureLabel } from './picture.js';

const MAX_PDF_BYTES = 50 * MIB;

/** A workspace's file is in the store already, so the result only refers to it. */
export async function readPicture(file: BlobRef, content: AsyncIterable<Buffer>): Promise<ToolOutput> {
  checkPictureBytes(file.size_bytes);
  const picture = checkPicture(await gathered(content));
  return { text: pictureLabel(picture, 1), images: [{ sha256: file.sha256, ...picture }] };
}

export function readPdf(
  file: BlobRef,
  content: AsyncIterable<Buffer>,
  where: Pick<PdfRequest, 'pages' | 'offset'>,
  { resultBytes, signal, beforeSlowWork }: WorkspaceContext,
): Promise<string> {
  if (file.size_bytes > MAX_PDF_BYTES) {
    throw new ToolError(
      `The PDF is over the limit of ${MAX_PDF_BYTES} bytes. Use a smaller copy, or a part of it.`,
    );
  }
  beforeSlowWork?.();
  return pdfText(content, { ...where, resultBytes }, signal);
}
