// Reads what packing.rs wrote.

/** @param {string} packed */
export function unpacked(packed) {
  const text = atob(packed);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

/**
 * @template {Float64Array | Uint32Array} Numbers
 * @param {string} packed
 * @param {Numbers} numbers Zeros, as many as were packed.
 */
export async function fromPlanes(packed, numbers) {
  const bytes = new Uint8Array(await unpacked(packed).arrayBuffer());
  for (let first = 0, weight = 1; first < bytes.length; first += numbers.length, weight *= 256) {
    for (let index = 0; index < numbers.length; index++) numbers[index] += bytes[first + index] * weight;
  }
  return numbers;
}
