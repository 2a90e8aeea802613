extern "C" __attribute__((visibility("default"))) void run_block(const void* bytes, unsigned block) {
  Parameters parameters;
  memcpy(&parameters, bytes, sizeof parameters);
  blockIdx.x = block;
  for (threadIdx.x = OX_THREADS; threadIdx.x-- > 0;) oxsolve_entry(parameters);
}
