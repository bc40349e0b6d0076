#pragma once
constexpr float factor = 3;
