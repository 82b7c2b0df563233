// When its plugins change, tap rebuilds itself but still gives that run the old loaders, which cost seconds a file.
import { execFileSync } from 'node:child_process'
import { importLoaders } from '@tapjs/test'

if (importLoaders.length > 0) execFileSync('tap', ['build'], { stdio: 'inherit' })
