extern "C" __device__ float scale_add_step(float alpha, float x, float y) { return alpha * x + y; }
