# Each user's orders. It knows the caller only by the header that the router makes of a claim.
use v5.36;

use File::Basename qw(dirname);
use lib dirname(__FILE__) . '/../../../configs/kits/perl/lib';

use GraphQL::Subgraph;

my %ORDERS = (ada => ['lamp'], bob => [ 'desk', 'chair' ]);

my $sdl = <<'SDL';
type User @key(fields: "id") { id: ID! orders: [String] }
type Query { myOrders: [String] }
SDL

sub orders_of ($id, $request) {
    return $id eq ($request->header('x-user-id') // q{}) ? $ORDERS{$id} : undef;
}

sub user ($representation, $request) {
    return { id => $representation->{id}, orders => scalar orders_of($representation->{id}, $request) };
}

GraphQL::Subgraph->new(
    sdl      => $sdl,
    root     => { myOrders => sub ($, $request, @) { return $ORDERS{ $request->header('x-user-id') // q{} } } },
    entities => { User     => sub ($representations, $request) { return [ map { user($_, $request) } @{$representations} ] } },
)->to_app;
