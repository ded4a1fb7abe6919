#version 450
layout(location = 0) in vec2 screen;
layout(location = 0) out vec4 colour;

const vec3 EYE = vec3(0.0, 2.3, 6.4);
const vec3 FOCUS = vec3(0.0, 0.95, 0.0);
const vec3 SUN = normalize(vec3(-0.7, 0.75, 0.3));
const float ASPECT = 16.0 / 9.0;
const float FAR = 40.0;

// A ball with a gyroid carved through it.
float lattice(vec3 at) {
    vec3 wave = at * 4.2;
    float wall = (abs(dot(sin(wave), cos(wave.yzx))) - 0.35) / 7.0;
    return max(length(at) - 1.3, wall);
}

float ring(vec3 at) {
    at.xz = mat2(0.88, -0.475, 0.475, 0.88) * at.xz;
    return length(vec2(length(at.xy) - 0.75, at.z)) - 0.24;
}

// The edges of a cube.
float cage(vec3 at) {
    at.xz = mat2(0.96, 0.28, -0.28, 0.96) * at.xz;
    vec3 face = abs(at) - 0.65;
    vec3 beyond = max(face, 0.0);
    vec3 edges = face * face + face.yzx * face.yzx + beyond.zxy * beyond.zxy;
    return sqrt(min(edges.x, min(edges.y, edges.z))) - 0.11;
}

// The distance to the nearest surface.
float scene(vec3 at) {
    float shapes = min(lattice(at - vec3(0.0, 1.3, 0.0)), ring(at - vec3(-2.7, 0.99, 0.3)));
    shapes = min(shapes, cage(at - vec3(2.6, 0.76, 0.4)));
    shapes = min(shapes, length(at - vec3(-1.2, 0.35, 2.0)) - 0.35);
    return min(shapes, at.y);
}

// The slowest loop. A ray that passes close to a surface takes many short steps.
float march(vec3 direction) {
    float travelled = 0.0;
    for (int steps = 0; steps < 160 && travelled < FAR; steps++) {
        float gap = scene(EYE + direction * travelled);
        if (gap < 0.0003 * travelled) {
            break;
        }
        travelled += gap;
    }
    return travelled;
}

// The nearer that a ray to the sun comes to a surface, the deeper the shadow.
float sunlight(vec3 at) {
    float light = 1.0;
    float travelled = 0.04;
    for (int steps = 0; steps < 48 && travelled < 5.0 && light > 0.01; steps++) {
        float gap = scene(at + SUN * travelled);
        light = min(light, 12.0 * gap / travelled);
        travelled += max(gap, 0.03);
    }
    return max(light, 0.0);
}

// Ambient occlusion: how much room there is above a surface.
float openness(vec3 at, vec3 normal) {
    float room = 0.0;
    for (int tap = 1; tap <= 3; tap++) {
        float height = 0.12 * float(tap);
        room += clamp(scene(at + normal * height) / height, 0.0, 1.0);
    }
    return room / 3.0;
}

vec3 shade(vec3 at) {
    const vec2 NUDGE = vec2(0.002, 0.0);
    vec3 normal = normalize(vec3(scene(at + NUDGE.xyy), scene(at + NUDGE.yxy), scene(at + NUDGE.yyx)) - scene(at));
    float tile = mod(floor(at.x) + floor(at.z), 2.0);
    vec3 paint = at.y < 0.015 ? vec3(0.35 + 0.1 * tile) : 0.45 + 0.4 * cos(0.9 * at.x + vec3(0.0, 2.0, 4.0));
    vec3 light = vec3(0.25, 0.3, 0.4) * openness(at, normal);
    float facing = dot(normal, SUN);
    if (facing > 0.0) {
        light += vec3(1.2, 1.05, 0.85) * facing * sunlight(at + normal * 0.01);
    }
    return paint * light;
}

void main() {
    vec3 forward = normalize(FOCUS - EYE);
    vec3 right = normalize(cross(forward, vec3(0.0, 1.0, 0.0)));
    vec3 direction = normalize(2.6 * forward + screen.x * ASPECT * right - screen.y * cross(right, forward));
    vec3 seen = mix(vec3(0.7, 0.75, 0.85), vec3(0.2, 0.4, 0.8), clamp(4.0 * direction.y, 0.0, 1.0));
    float travelled = march(direction);
    if (travelled < FAR) {
        seen = mix(shade(EYE + direction * travelled), seen, smoothstep(6.0, FAR, travelled));
    }
    colour = vec4(sqrt(seen), 1.0);
}
