void sort_row(const float* in, float* out, int count) {
  for (int next = 0; next < count; ++next) {
    int at = next;
    for (; at > 0 && out[at - 1] > in[next]; --at) out[at] = out[at - 1];
    out[at] = in[next];
  }
}
