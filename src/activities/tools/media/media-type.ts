export type PictureType = 'image/png' | 'image/jpeg' | 'image/gif' | 'image/webp';

export const PDF = 'application/pdf';

/** How much of a file decides its type. */
export const SIGNATURE_BYTES = 64;

const SIGNATURES: [RegExp, PictureType | typeof PDF][] = [
  [/^\x89PNG/, 'image/png'],
  [/^\xFF\xD8\xFF/, 'image/jpeg'],
  // These two signatures are letters, so the binary header after them tells a picture from prose.
  [/^GIF8[79]a[^]{0,6}[^\t\n\r -\xFF]/, 'image/gif'],
  [/^RIFF[^]{4}WEBPVP8[ LX]/, 'image/webp'],
  [/^(\xEF\xBB\xBF)?\s*%PDF-/, PDF],
];

/** A file's type by its first bytes. Its name and its declared type are often wrong, and providers check. */
export function mediaTypeOf(start: Buffer): PictureType | typeof PDF | undefined {
  const text = start.toString('latin1', 0, SIGNATURE_BYTES);
  return SIGNATURES.find(([signature]) => signature.test(text))?.[1];
}
