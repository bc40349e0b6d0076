// <initializer_list>. NVRTC declares the class itself.
#pragma once
