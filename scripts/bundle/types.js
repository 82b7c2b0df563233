// Joins tsc's declarations into one file for each entry of the package. Those that tsc writes lead, through the
// folders' indexes, to every internal type, and so to packages whose types a user has not installed.
import { rollup } from 'rollup'
import { dts } from 'rollup-plugin-dts'

/** Writes the file that each of package.json's `exports` names as its `types`. */
export async function buildTypes(exports) {
  const entries = Object.values(exports).filter(({ types }) => types)
  const nameOf = ({ types }) => types.replace('./dist/types/', '').replace('.d.ts', '')
  const bundle = await rollup({
    input: Object.fromEntries(entries.map((entry) => [nameOf(entry), entry.default.replace(/\.js$/, '.d.ts')])),
    external: (specifier) => !/^[./]/.test(specifier),
    treeshake: { moduleSideEffects: false },
    plugins: [dts()],
    // Public types may use private ones on purpose: every exported name must be kept for ever.
    onwarn: (warning, warn) => /private shared type/.test(warning.message) || warn(warning),
  })
  await bundle.write({ dir: 'dist/types', chunkFileNames: 'shared-[hash].d.ts', minifyInternalExports: false })
}
