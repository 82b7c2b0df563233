export { createPathsMatcher, getTsconfig, type TsConfigResult } from 'get-tsconfig'
