// Reads the compressed data that packing.rs wrote.

/** Decodes Base64 and inflates the result. @param {string} packed */
export function unpacked(packed) {
  const text = atob(packed);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

/**
 * Reads numbers that were packed as byte planes: the lowest byte of each, then the next byte of each, and so on.
 * @template {Float64Array | Uint32Array} Numbers
 * @param {string} packed
 * @param {Numbers} numbers An array of zeros to fill, as long as the one that was packed.
 */
export async function fromPlanes(packed, numbers) {
  const bytes = new Uint8Array(await unpacked(packed).arrayBuffer());
  for (let first = 0, weight = 1; first < bytes.length; first += numbers.length, weight *= 256) {
    for (let index = 0; index < numbers.length; index++) numbers[index] += bytes[first + index] * weight;
  }
  return numbers;
}
